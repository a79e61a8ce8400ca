# One mqttwall node with the embedded store. docs/guides/containers.md says how to build the
# image and make the Secret "mqttwall".
apiVersion: v1
kind: ConfigMap
metadata:
  name: mqttwall
data:
  mqttwall.toml: |
    [[listener]]
    url = "mqtt://0.0.0.0:1883"

    # Your broker, and mqttwall's account there.
    [[upstream]]
    name = "main"
    url = "mqtt://broker:1883"
    username = "mqttwall"
    password_file = "/run/secrets/mqttwall/broker-password"

    [auth]
    password_file = "/run/secrets/mqttwall/users"

    [store]
    key_file = "/run/secrets/mqttwall/store.key"

    [sessions]
    # A restart disconnects every held device. Their wills wait this long for them to return.
    will_grace = "1m"

    # The kubelet's probes come to the pod's address.
    [admin]
    listen = "0.0.0.0:9883"
    token_file = "/run/secrets/mqttwall/admin.token"
---
apiVersion: v1
kind: Service
metadata:
  name: mqttwall
spec:
  selector:
    app.kubernetes.io/name: mqttwall
  # With a full store the node is not ready, but devices must still come in to drain their queues.
  publishNotReadyAddresses: true
  ports:
    - {name: mqtt, port: 1883, targetPort: mqtt}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mqttwall
spec:
  # More replicas need [store] url, or each would keep sessions of its own.
  replicas: 1
  serviceName: mqttwall
  selector:
    matchLabels:
      app.kubernetes.io/name: mqttwall
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mqttwall
    spec:
      automountServiceAccountToken: false
      # The links would be variables that begin with MQTTWALL_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mqttwall
          # Built from the Dockerfile. If you push it to a registry, put its name here and take out the policy.
          image: mqttwall:local
          imagePullPolicy: Never
          env:
            - {name: MQTTWALL_CONFIG, value: /etc/mqttwall/mqttwall.toml}
          ports:
            - {name: mqtt, containerPort: 1883}
            - {name: admin, containerPort: 9883}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/mqttwall, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/mqttwall, readOnly: true}
            - {name: data, mountPath: /var/lib/mqttwall}
            - {name: data, mountPath: /var/log/mqttwall, subPath: log}
      volumes:
        - name: config
          configMap: {name: mqttwall}
        - name: secrets
          secret:
            secretName: mqttwall
            defaultMode: 288 # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
