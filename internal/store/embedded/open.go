package embedded

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/mqttwall/mqttwall/internal/store"
	"github.com/mqttwall/mqttwall/internal/wait"
)

// ErrDamaged means that files of a store are missing or corrupt. Open changed none of them.
var ErrDamaged = errors.New("damaged")

// Open opens the store in dir, or creates one if dir is missing or empty.
func Open(dir string, options Options) (*Store, error) {
	if options.FS == nil {
		options.FS = vfs.Default
	}
	if _, err := options.FS.Stat(dir); options.MustExist && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no store in %s", dir)
	}
	folder, err := lockFolder(options.FS, dir)
	if err != nil {
		return nil, err
	}
	s, err := openLocked(folder, options)
	if err != nil {
		return nil, errors.Join(err, folder.unlock())
	}
	return s, nil
}

func openLocked(folder *folder, options Options) (*Store, error) {
	log := &logger{out: options.Logger}
	s := &Store{
		folder:       folder,
		disk:         newDisk(folder, log),
		log:          log,
		node:         cmp.Or(options.Node, "local"),
		tables:       newTableFS(folder.fs, options.tableFiles()),
		memTableSize: options.memTableSize(),
		readers:      make(chan struct{}, maxReaders),
		turn:         make(chan struct{}, 1),
		claims:       map[store.SessionID]uint64{},
		vacated:      wait.NewSignal(),
	}
	fresh, err := folder.isFresh()
	switch {
	case err != nil:
	case fresh && options.MustExist:
		err = fmt.Errorf("there is no store in %s", folder.dir)
	case fresh:
		err = s.create()
	default:
		err = s.reopen()
	}
	if err != nil {
		if s.db != nil {
			err = errors.Join(err, s.db.Close())
		}
		return nil, err
	}
	s.life, s.endLife = context.WithCancel(context.Background())
	s.closed = sync.OnceValue(s.closeOnce)
	s.disk.opened.Store(true)
	s.disk.serving.Store(true)
	s.measure()
	s.vacated.Send()
	go s.maintain()
	return s, nil
}

func (s *Store) create() error {
	err := s.disk.admit(0, false)
	if err == nil {
		err = s.folder.mark(creatingMark)
	}
	if err == nil {
		err = s.folder.clear()
	}
	if err == nil {
		s.db, err = pebble.Open(s.folder.dir, s.pebbleOptions())
	}
	if err == nil {
		err = errors.Join(s.db.Set(commitKey(0), nil, pebble.NoSync), s.db.Set(versionKey, number(firstFormat), pebble.Sync))
	}
	if err == nil {
		err = s.folder.unmark(creatingMark)
	}
	if err == nil {
		s.witness, err = openWitness(s.folder, 0)
	}
	if err != nil {
		return fmt.Errorf("cannot create a store in %s: %w", s.folder.dir, err)
	}
	return nil
}

func (s *Store) reopen() error {
	unflushed, err := s.inspect()
	if err != nil {
		return err
	}
	// Opening writes the log's content to a table, and would wait for room for ever.
	if !s.disk.secure(unflushed + 1<<20) {
		err = store.ErrFull
	}
	if err == nil {
		s.db, err = pebble.Open(s.folder.dir, s.pebbleOptions())
	}
	if err == nil {
		s.witness, err = openWitness(s.folder, s.commits)
	}
	if err != nil {
		return fmt.Errorf("cannot open the store in %s: %w", s.folder.dir, err)
	}
	return nil
}

// inspect judges the store without writing, because a writable Pebble deletes
// the files that a damaged manifest or log no longer mentions.
func (s *Store) inspect() (unflushed int64, err error) {
	db, err := pebble.Open(s.folder.dir, s.readOnlyOptions())
	if err != nil {
		return 0, s.folder.unreadable(err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	version, versionErr := getNumber(db, versionKey)
	if version > formatVersion {
		return 0, fmt.Errorf("the store in %s has format %d, and this mqttwall reads format %d; use a newer mqttwall",
			s.folder.dir, version, formatVersion)
	}
	commits, commitsErr := lastCommit(db)
	lastSession, lastErr := getNumber(db, lastSessionKey)
	witnessed, witnessErr := readWitness(s.folder)
	if err := cmp.Or(versionErr, commitsErr, lastErr, witnessErr); err != nil {
		return 0, s.folder.unreadable(err)
	}
	if version == 0 {
		return 0, s.folder.unreadable(errors.New("it has no format version"))
	}
	if commits < witnessed {
		return 0, fmt.Errorf("the store in %s is %w: the last %d of its %d commits are missing; restore a backup, or delete %s to go on without them",
			s.folder.dir, ErrDamaged, witnessed-commits, witnessed, s.folder.path(witnessFile))
	}
	s.commits, s.lastSession = commits, store.SessionID(lastSession)
	return int64(db.Metrics().MemTable.Size), nil
}

func (s *Store) readOnlyOptions() *pebble.Options {
	options := s.pebbleOptions()
	options.ReadOnly = true
	options.DisableTableStats = true
	return options
}

func (s *Store) pebbleOptions() *pebble.Options {
	options := &pebble.Options{
		FS:     orderedFS{patientFS{tableFS: s.tables, disk: s.disk}},
		Lock:   s.folder.lock,
		Logger: s.log,
		// Fixed, so that a newer Pebble never changes the files by itself.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// Pebble takes the memory tables out of the cache's size.
		CacheSize:    4 * s.memTableSize,
		MemTableSize: uint64(s.memTableSize),
		// A large commit waits in memory as it is. With this, the next one waits for its flush.
		MemTableStopWritesThreshold: 2,
		// Compactions that wait for room must not stall the deletions that would make it.
		L0StopWritesThreshold: 1000,
		// The manifest is read whole at every start.
		MaxManifestFileSize: 1 << 20,
		// This bounds the tables whose layout is kept in memory. Their descriptors are up to tableFS.
		MaxOpenFiles: 256,
		EventListener: &pebble.EventListener{
			BackgroundError: s.backgroundError,
			// Pebble would end the process; the one read fails instead.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				s.log.seldom("a file of the store is corrupt; restore a backup", fmt.Errorf("%s: %w", info.Path, info.Details))
			},
		},
	}
	// A queue is read once, so compacting what is read often gains nothing.
	options.Experimental.ReadSamplingMultiplier = -1
	// Most CONNECTs ask for a session that does not exist.
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// A large message begins a block of its own, rather than join the small rows before it.
	options.Levels[0].BlockSizeThreshold = 1
	options.Experimental.SpanPolicyFunc = messagesApart
	return options
}

// messagesApart keeps messages in files of their own, so that looking up a session never reads one.
func messagesApart(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	for _, border := range [][]byte{{byte(store.ToDevice)}, {byte(store.DeadLetters) + 1}} {
		if bytes.Compare(start, border) < 0 {
			return pebble.SpanPolicy{}, border, nil
		}
	}
	return pebble.SpanPolicy{}, nil, nil
}

func (s *Store) backgroundError(err error) {
	if errors.Is(err, pebble.ErrCancelledCompaction) {
		return
	}
	s.disk.failedAt.Store(sinceStart())
	s.log.seldom("the store cannot tidy its files, and keeps trying", err)
}
