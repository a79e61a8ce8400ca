# shellcheck shell=bash
# The two ways in which the checks compile. Each compiles all dependencies, so a third would cost minutes.

# raced COMMAND... has the race detector. That brings cgo, and the tag keeps Pebble to the zstd that a release has.
raced() { GOFLAGS="$(go env GOFLAGS) -race -tags=pebblegozstd" "$@"; }

# released COMMAND... has the settings of make dist.
released() { CGO_ENABLED=0 GOFLAGS="$(go env GOFLAGS) -trimpath" "$@"; }

# compiling COMMAND... spares the compiler a fifth of its time. It is not for tests, which it would change too.
compiling() { GOGC=400 GOMEMLIMIT=2GiB "$@"; }
