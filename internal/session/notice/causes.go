package notice

// Why a message is dropped.
var (
	DeviceAway      = &Cause{Dropped, "qos0.device_away", "a QoS 0 message came while the device was away"}
	HangsUpOnQoS0   = &Cause{Dropped, "qos0.broker_hangs_up", "the broker hung up right after a QoS 0 message on this topic; if it does so twice, the topic is dropped for a minute"}
	DeviceBehind    = &Cause{Dropped, "qos0.device_behind", "a QoS 0 message came while the queue toward the device was half full, or the store full"}
	BrokerAway      = &Cause{Dropped, "qos0.broker_away", "a QoS 0 message came while the link was down"}
	ParkedQoS0      = &Cause{Dropped, "qos0.parked", "the device left while a QoS 0 message waited for room"}
	Overflow        = &Cause{Dropped, "queue.overflow", "the queue toward the device is full"}
	TooLarge        = &Cause{Dropped, "message.too_large", "the message is over the device's Maximum Packet Size (MQTT-3.1.2-25)"}
	DeviceRefused   = &Cause{Dropped, "message.refused", "the device answered the message with a failure code"}
	Unreadable      = &Cause{Dropped, "message.unreadable", "a stored message is missing or damaged"}
	Unsubscribed    = &Cause{Dropped, "message.unsubscribed", "the message came for a filter that the device has left"}
	UnaskedRetained = &Cause{Dropped, "retained.unasked", "the device has this retained message already, or has declined it with Retain Handling"}
	SessionEnded    = &Cause{Dropped, "session.ended", "the session ended before the device got the message"}
	NotStored       = &Cause{Dropped, "store.full", "the store is full, so the broker's message was left unacknowledged"}
	DeadLetterLimit = &Cause{Dropped, "dead_letters.limit", "the session's oldest dead letter made room for a new one"}
)

// Why a message or a session expires.
var (
	MessageExpiry = &Cause{Expired, "message.expiry", "the Message Expiry Interval passed (MQTT-3.3.2-5)"}
	MaxAge        = &Cause{Expired, "message.max_age", "the message waited longer than max_age"}
	SessionExpiry = &Cause{Expired, "session.expiry", "the device stayed away longer than its session lasts"}
)

// Why a message becomes a dead letter.
var (
	BrokerRefused   = &Cause{DeadLettered, "broker.refused", "the broker refused the message"}
	BrokerHungUp    = &Cause{DeadLettered, "broker.hung_up", "the broker hung up on the message three times"}
	BrokerLimit     = &Cause{DeadLettered, "broker.limit", "the message is too large for the broker, or retained where the broker retains nothing"}
	DeniedToNewName = &Cause{DeadLettered, "rules.new_name", "the session went on under another user name, whose rules deny the message"}
	NoLink          = &Cause{DeadLettered, "broker.no_link", "the session ended and its link cannot log in"}
)

// Why a CONNECT or a filter is refused.
var (
	OtherOwner     = &Cause{Denied, "session.owner", "the client id's session belongs to another user name or certificate, or to a name that this listener does not verify; a rule with other_identity = \"resume\" lets a user name change"}
	StillOwes      = &Cause{Denied, "session.busy", "the client id's last session has yet to deliver its messages to the broker"}
	Redirected     = &Cause{Denied, "session.redirected", "the broker sends the client to another server"}
	WillRefused    = &Cause{Denied, "session.will", "the will is retained, and the broker retains nothing"}
	NoUpstream     = &Cause{Denied, "session.no_upstream", "the session's upstream is not in the config; put it back, or move or purge the session"}
	NoRoom         = &Cause{Denied, "session.store_full", "the store is too full for a new session"}
	TooManyFilters = &Cause{Denied, "session.subscriptions", "the session has all the subscriptions it may, or the filter is too long for the broker"}
	FilterBudget   = &Cause{Denied, "budget.filters", "the node has no memory left for sessions with many subscriptions; see memory_budget"}
	SubscribeWait  = &Cause{Denied, "session.subscribe_wait", "the broker did not answer a SUBSCRIBE in time"}
	CannotVerify   = &Cause{Denied, "session.unverified", "the broker cannot be asked about the credentials"}
	LoginRefused   = &Cause{Denied, "session.login", "the broker refused the credentials"}
	WrongVersion   = &Cause{Denied, "upstream.version", "the broker does not speak the client's MQTT version or bridge level; set versions on the upstream, as mqttwall doctor prints it"}
	Untranslatable = &Cause{Denied, "session.untranslatable", "the broker does not speak the client's version, and a client with enhanced authentication, or with a persistent session and no id, cannot be translated"}
	NoPlace        = &Cause{Denied, "session.untranslatable", "the broker does not speak the client's version, and max_links or max_per_identity leaves no room to hold the client"}
	NoSharing      = &Cause{Denied, "upstream.lacks", "the broker lacks shared subscriptions; if it has them as an extension of 3.x, add shared_subscriptions to grant_anyway"}
	NoRetainFlag   = &Cause{Denied, "upstream.lacks", "the broker lacks Retain As Published; to grant such a filter all the same, add retain_as_published to grant_anyway"}
	EnhancedAuth   = &Cause{Denied, "session.enhanced_auth", "a client with enhanced authentication, or with a CONNECT that cannot be read, cannot use a client id that is held"}
	NoStore        = &Cause{Denied, "session.no_store", "the store does not answer, so the session cannot be resumed"}
	Timeout        = &Cause{Denied, "session.timeout", "the broker or the store did not answer within connect_timeout"}
	Damaged        = &Cause{Denied, "session.damaged", "the stored session cannot be read; it is kept as it is until it is restored or purged"}
)

// The turns in a session's life.
var (
	OfflineResume        = &Cause{Changed, "session.offline_resume", "resumed on the stored credentials, as the broker cannot be asked"}
	NoScreening          = &Cause{Changed, "session.no_screening", "the broker accepts these credentials only under the real client id, so each CONNECT now replaces the link; consider screening = false"}
	ScreeningEvicts      = &Cause{Changed, "session.no_screening", "the broker evicts the link for a login under a side id, so each CONNECT now replaces the link; set screening = false"}
	Reconnect            = &Cause{Changed, "session.reconnect", "the broker was away, so the device is disconnected to announce itself again"}
	Renamed              = &Cause{Changed, "session.new_name", "the session goes on under another user name, as a rule allows"}
	Moved                = &Cause{Changed, "session.moved", "the operator moved the session to another upstream"}
	LinkShed             = &Cause{Changed, "link.shed", "the link of this absent device was closed to make room for a client"}
	LinkRestored         = &Cause{Changed, "link.restored", "there seems to be room again, so the link reconnects"}
	LinkRelocated        = &Cause{Changed, "link.new_address", "the upstream has lost the address that the link was on, so the link reconnects"}
	KeyLost              = &Cause{Changed, "session.key_lost", "the stored credentials do not open under this key file; the queues wait for the device to log in"}
	Released             = &Cause{Changed, "session.released", "both queues have drained, and the session is left to the broker"}
	LinkRefused          = &Cause{Changed, "link.refused", "the broker refuses the stored credentials; the queues wait for the device to log in"}
	LinkWrongVersion     = &Cause{Changed, "link.version", "the broker does not speak the link's MQTT version; set versions on the upstream, as mqttwall doctor prints it"}
	FewerCopies          = &Cause{Changed, "link.fewer_copies", "the broker did not send a copy for each subscription, as copy_per_subscription says it does, so this connection passes all copies on"}
	LinkEvicted          = &Cause{Changed, "link.evicted", "the broker keeps evicting the link, which pauses until the device returns"}
	LinkDeadLetters      = &Cause{Changed, "link.dead_letters", "the broker had no room for several messages in a row, or hung up on a hundred, so the link pauses"}
	LinkStoreFull        = &Cause{Changed, "link.store_full", "the link disconnected because the store is full"}
	FilterRefused        = &Cause{Changed, "link.filter_refused", "the broker no longer grants a subscription of the session, or hangs up on a filter"}
	UnsubscribeAbandoned = &Cause{Changed, "link.unsubscribe_abandoned", "the broker keeps hanging up on an UNSUBSCRIBE, which is given up"}
)

// What a shared link reports.
var (
	NotCovered         = &Cause{Denied, "shared.not_covered", "the upstream's shared_topics do not cover all that the filter matches"}
	UnderRefusedTopic  = &Cause{Denied, "shared.topic_refused", "the broker refuses the shared link the topic that covers this filter"}
	NoSharingInCluster = &Cause{Denied, "upstream.lacks", "a shared link has no shared subscriptions in a cluster"}
	ReservedID         = &Cause{Denied, "shared.reserved_id", "client ids that begin with mqttwallink are those of the shared link"}
	SharedDown         = &Cause{Denied, "shared.down", "the shared link is down, so only a stored session can be resumed"}
	NotForShared       = &Cause{Denied, "shared.not_held", "every client of a shared link is held, and one with enhanced authentication, or with a persistent session and no id, cannot be"}
	NoPlaceOnShared    = &Cause{Denied, "shared.not_held", "every client of a shared link is held, and max_per_identity leaves no room for this one"}

	SharedRefused    = &Cause{Changed, "shared.refused", "the broker refuses the shared link's login; set username and password on the upstream. All queues are kept"}
	TopicRefused     = &Cause{Changed, "shared.topic_refused", "the broker refuses one of shared_topics; let the link's login subscribe to it. All queues are kept"}
	TopicCorrupts    = &Cause{Changed, "shared.topic_corrupts", "a retained message under one of shared_topics breaks the connection, so the link does not subscribe to it again; clear that message"}
	TopicSilent      = &Cause{Changed, "shared.topic_silent", "the broker has granted one of shared_topics, and sends nothing for it; let the link's login read and write it"}
	RetainedCorrupts = &Cause{Changed, "shared.retained_corrupts", "the retained messages of this filter break the connection, so devices do not get them; one may be larger than the broker can send"}
	RetainedRefused  = &Cause{Changed, "shared.retained_refused", "the broker refuses the link this filter, so devices do not get its retained messages"}
	NoLongerCovered  = &Cause{Changed, "shared.no_longer_covered", "shared_topics no longer cover a filter that sessions have, so they miss some of its messages"}
	KeepsOwnLink     = &Cause{Changed, "shared.keeps_own_link", "the shared link cannot serve this filter, so the session keeps a link of its own"}
	Suspects         = &Cause{Changed, "shared.suspects", "the broker hung up on the shared link, so the sessions that sent last publish on the side connection for a while"}
	Guilty           = &Cause{Changed, "shared.guilty", "the broker hangs up on this session's messages, so it publishes on the side connection for a growing time"}
	Gap              = &Cause{Changed, "shared.gap", "the session has come from another node, and this node's link does not have all messages since then; of the rest it gets what the broker has queued"}
	SharedRetired    = &Cause{Changed, "shared.retired", "a shared link that no session has a use for has ended its session at the broker"}
)
