package config

// Sessions says which clients' sessions mqttwall holds, and within what limits.
type Sessions struct {
	// Hold chooses the clients that are held: those that ask for a persistent session, all or none.
	// The session of a client that is no longer to be held drains, and is then left to the broker.
	Hold string `toml:"hold" default:"persistent" oneof:"persistent,all,none"`
	// MaxMessages is the most messages stored per session and direction.
	MaxMessages int `toml:"max_messages" default:"100000" min:"1"`
	// MaxBytes is the most bytes of messages stored per session and direction.
	MaxBytes Size `toml:"max_bytes" default:"256MiB" min:"1B"`
	// MaxAge is how long a message waits for its device. 0 sets no limit.
	MaxAge Duration `toml:"max_age" default:"0s"`
	// Overflow says which message a full queue toward a device drops. A full queue toward the
	// broker drops none: the device is not acknowledged until there is room.
	Overflow string `toml:"overflow" default:"oldest" oneof:"oldest,newest"`
	// MaxInflight is the most unacknowledged publishes toward a 3.x device; 5.0 names its own.
	MaxInflight int `toml:"max_inflight" default:"16" min:"1" max:"4096"`
	// ResendAfter is how long a connected 3.x device may leave a message unacknowledged before it
	// is sent again. With 0, messages are sent again on reconnect only.
	ResendAfter Duration `toml:"resend_after" default:"0s"`
	// Expiry is how long the session of an absent 3.x client lasts, and the cap for 5.0.
	Expiry Duration `toml:"expiry" default:"90d" min:"1s"`
	// OfflineResume is for how long from the start of a broker outage a device may resume its
	// session with the credentials that the broker last accepted. 0 turns that off.
	OfflineResume Duration `toml:"offline_resume" default:"72h"`
	// OtherIdentity says what happens when another user name or certificate asks for a held client
	// id: it is refused, or it ends that session and starts its own. It never gets the backlog.
	// A rule can let chosen user names resume instead.
	OtherIdentity string `toml:"other_identity" default:"refuse" oneof:"refuse,replace"`
	// WillGrace is how long devices that were cut off by a stop or a crash of mqttwall have to
	// return before their wills are published.
	WillGrace Duration `toml:"will_grace" default:"0s"`
	// AfterOutage chooses the devices that are disconnected when an outage of the broker is over,
	// so that they announce themselves again: `auto` takes those that have a will or have published
	// a retained message or could not subscribe, `reconnect` takes all, and `stay` none.
	AfterOutage string `toml:"after_outage" default:"auto" oneof:"auto,reconnect,stay"`
	// ReconnectGrace is how long a device that was disconnected after an outage, or for a move to
	// another upstream, has to return before its will is published.
	ReconnectGrace Duration `toml:"reconnect_grace" default:"1m"`
	// ReconnectsPerSecond is how many devices a node disconnects in a second after an outage.
	ReconnectsPerSecond int `toml:"reconnects_per_second" default:"100" min:"1"`
	// SubscribeWait is how long a new subscription waits for a broker that is down before it fails.
	SubscribeWait Duration `toml:"subscribe_wait" default:"10s" min:"1ms"`
	// ReplayWait is how long, after a restart of either end, stored publishes wait for the other
	// links of their upstream to subscribe again.
	ReplayWait Duration `toml:"replay_wait" default:"15s"`
	// MaxSubscriptions is the most filters in one session.
	MaxSubscriptions int `toml:"max_subscriptions" default:"10000" min:"1"`
	// MaxDeadLetters is how many messages that the broker refused are kept per session. Beyond it
	// the oldest is dropped.
	MaxDeadLetters int `toml:"max_dead_letters" default:"10000" min:"1"`
	// MaxDeadLetterBytes is how many bytes of dead letters the store keeps in all. Beyond it, the
	// sessions that have most lose their oldest. 0 sets no limit.
	MaxDeadLetterBytes Size `toml:"max_dead_letter_bytes" default:"1GiB"`
	// MaxPerIdentity is the most sessions that a node holds for one user name and certificate; further
	// clients of that identity are relayed. 0 sets no limit.
	MaxPerIdentity int `toml:"max_per_identity" default:"100000"`
	// MaxTotalBytes is how many bytes of messages all the queues of this node hold before the store
	// counts as full. 0 sets no limit.
	MaxTotalBytes Size `toml:"max_total_bytes" default:"0B"`
	// DiskReserve is the free space below which the embedded store counts as full. Deletions and
	// wills may still use it.
	DiskReserve Size `toml:"disk_reserve" default:"256MiB"`
}

func (s *Sessions) check(p problems) {
	const likelyNoUnit = 1 << 10
	warnIfTiny := func(key string, size Size) {
		if size > 0 && size < likelyNoUnit {
			p.Warnf(key, "this is only %d bytes; did you mean a unit such as MiB?", int64(size))
		}
	}
	warnIfTiny("max_total_bytes", s.MaxTotalBytes)
	warnIfTiny("max_dead_letter_bytes", s.MaxDeadLetterBytes)
}
