package embedded

import (
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// orderedFS makes the move of a marker safe against a power cut. A marker is an empty file whose
// name tells Pebble its current manifest or format. Pebble creates the manifest, creates the new
// marker, removes the old one, and only then syncs the folder (atomicfs.Marker.Move). A disk may
// keep any of those changes without the others, and so leave a marker without its manifest, or no
// marker at all.
type orderedFS struct{ vfs.FS }

func (o orderedFS) Unwrap() vfs.FS { return o.FS }

func (o orderedFS) Create(name string, by vfs.DiskWriteCategory) (vfs.File, error) {
	if !strings.HasPrefix(o.PathBase(name), "marker.") {
		return o.FS.Create(name, by)
	}
	if err := syncDir(o.FS, o.PathDir(name)); err != nil {
		return nil, err
	}
	file, err := o.FS.Create(name, by)
	if err != nil {
		return nil, err
	}
	if err := syncDir(o.FS, o.PathDir(name)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
