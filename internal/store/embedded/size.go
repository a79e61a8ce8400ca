package embedded

import "cmp"

const (
	// DefaultOpenFiles is what Options.OpenFiles defaults to.
	DefaultOpenFiles = 256
	// MinOpenFiles leaves four descriptors for reading tables.
	MinOpenFiles = otherFiles + 4
	// otherFiles is the most descriptors that are not for reading tables. Nine are always open: the
	// lock, the witness, the log, the manifest, and the folder five times over. The others come and go:
	// a flush's table, a compaction's, the ballast, a new manifest, its marker, and the folder to sync
	// them. One is spare.
	otherFiles = 16

	// DefaultMemory is a value of Options.Memory. More gains nothing.
	DefaultMemory = 120 << 20
	// The memory tables and the cache get about a quarter of the memory. The rest is for the messages
	// that are being committed, flushed, compacted and read, and for garbage.
	memTableShare   = 15
	minMemTableSize = 1 << 20
)

func (o Options) tableFiles() int {
	return max(cmp.Or(o.OpenFiles, DefaultOpenFiles), MinOpenFiles) - otherFiles
}

func (o Options) memTableSize() int64 {
	return max(min(cmp.Or(o.Memory, DefaultMemory), DefaultMemory)/memTableShare, minMemTableSize)
}
