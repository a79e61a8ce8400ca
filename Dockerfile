# Untested: no test builds or runs this image. See docs/guides/containers.md.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
ENV GOTOOLCHAIN=auto
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# Without VERSION, the version comes from the checkout's .git folder.
ARG VERSION TARGETARCH TARGETVARIANT
RUN make dist PLATFORMS="linux/$TARGETARCH${TARGETVARIANT#v8}" FORMATS=archive \
	&& mkdir -p /release /state/mqttwall /state/log /state/tmp \
	&& tar -xzf dist/*.tar.gz -C /release --strip-components=1

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /release/mqttwall /usr/bin/mqttwall
COPY --from=build /release/LICENSE /release/NOTICES /usr/share/doc/mqttwall/
# The folders that mqttwall may write, as under the systemd unit.
COPY --from=build --chown=65532:65532 /state/mqttwall /var/lib/mqttwall
COPY --from=build --chown=65532:65532 /state/log /var/log/mqttwall
COPY --from=build --chown=65532:65532 /state/tmp /tmp
USER 65532:65532
ENV PATH=/usr/bin STATE_DIRECTORY=/var/lib/mqttwall
VOLUME /var/lib/mqttwall
EXPOSE 1883 8883
ENTRYPOINT ["/usr/bin/mqttwall"]
CMD ["run", "--config", "/etc/mqttwall/mqttwall.toml"]
