//go:build !unix

package proxy

// openFileLimit is a guess on systems that have no such limit.
func openFileLimit() int { return 1 << 17 }
