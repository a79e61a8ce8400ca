#!/usr/bin/env bash
# Builds a release into the folder given, for make dist. docs/guides/install.md explains the variables.
set -euo pipefail
shopt -s nullglob
umask 022

mkdir -p "$1"
dist=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

: "${PLATFORMS:=linux/amd64 linux/arm64 linux/armv7 darwin/amd64 darwin/arm64 windows/amd64}"
export MAINTAINER=${MAINTAINER:-mqttwall maintainers}
export CGO_ENABLED=0 GOARM=7 GOOS GOARCH VERSION STAGE PACKAGE_ARCH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
	echo "$1" >&2
	exit 1
}

# Without VERSION, the release has the version that Go derives from git, as with go install.
compile() {
	go build -trimpath -buildvcs=auto -ldflags "-s -w -X main.version=${VERSION:-}" -o "$1" ./cmd/mqttwall
	VERSION=${VERSION:-$(go version -m "$1" | awk '$1 == "mod" { print $3 }')}
	[[ $VERSION == v* ]] || fail "git cannot tell the version here; name it, as in: make dist VERSION=v1.2.3"
}

# Prints the licence files from each linked package's folder up to its module's.
licence_files() {
	local module root dir
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}' ./cmd/mqttwall |
		while IFS='|' read -r module root dir; do
			while [[ $dir == "$root"* ]]; do
				for file in "$dir"/{LICEN[CS]E,[Ll]icen[cs]e,COPYING,NOTICE,PATENTS,licenses/}*; do
					[[ -d $file || $file == *.go ]] || echo "$module${file#"$root"}|$file"
				done
				dir=${dir%/*}
			done
		done | sort -u
}

notices() {
	local title file
	echo "mqttwall contains the following software, under these licences. Each title names the Go module that has its source."
	{
		echo "Go $(go env GOVERSION)|$(go env GOROOT)/LICENSE"
		licence_files
	} | while IFS='|' read -r title file; do
		printf '\n\n======== %s\n\n' "$title"
		cat "$file"
	done
}

# archive NAME BINARY
archive() {
	local folder=$scratch/$1
	cp -R "$STAGE/doc" "$folder"
	cp "$2" packaging/alerts.yml "$folder"
	if [[ $GOOS == windows ]]; then
		(cd "$scratch" && zip -qr "$dist/$1.zip" "$1")
	else
		tar -C "$scratch" --owner=0 --group=0 -czf "$dist/$1.tar.gz" "$1"
	fi
}

release() {
	local arch=${1#*/} binary format
	GOOS=${1%/*} GOARCH=${arch/armv7/arm} PACKAGE_ARCH=${arch/armv7/arm7} STAGE=$scratch/$1
	binary=$STAGE/mqttwall$(go env GOEXE)
	mkdir -p "$STAGE/doc"
	compile "$binary"
	cp -R README.md CONTRIBUTING.md LICENSE config.example.toml docs "$STAGE/doc"
	notices >"$STAGE/doc/NOTICES"
	cat LICENSE "$STAGE/doc/NOTICES" >"$STAGE/copyright"
	chmod -R u=rwX,go=rX "$STAGE"

	for format in $FORMATS; do
		if [[ $format == archive ]]; then
			archive "mqttwall_${VERSION#v}_${GOOS}_$arch" "$binary"
		elif [[ $GOOS == linux ]]; then
			nfpm package --config packaging/nfpm.yaml --packager "$format" --target "$dist" >/dev/null
		fi
	done
}

[[ ${VERSION:-v0.0.0} =~ ^v[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$ ]] || fail "VERSION must look like v1.2.3, not $VERSION"
for format in $FORMATS; do
	[[ $format =~ ^(archive|deb|rpm)$ ]] || fail "FORMATS can name archive, deb and rpm, not $format"
done

rm -f "$dist"/mqttwall[-_]*.{tar.gz,zip,deb,rpm} "$dist/SHA256SUMS"
for platform in $PLATFORMS; do
	echo "Building $platform"
	release "$platform"
done

cd "$dist"
files=(mqttwall[-_]*.{tar.gz,zip,deb,rpm})
[[ ${#files[@]} -gt 0 ]] || fail "none of $FORMATS is made for $PLATFORMS"
if command -v sha256sum >/dev/null; then sha256sum "${files[@]}"; else shasum -a 256 "${files[@]}"; fi | tee SHA256SUMS
