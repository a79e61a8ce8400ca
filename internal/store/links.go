package store

import "strings"

// LinkPrefix begins the client id under which a shared link is stored like a session. It is not
// UTF-8, so no held client can have it, and it sorts behind all of theirs.
//
// A link's ToDevice table has the messages that sessions refer to, and its ToBroker table says which do.
const LinkPrefix = "\xfflink/"

// IsLink reports whether a client id is that of a shared link.
func IsLink(clientID string) bool { return strings.HasPrefix(clientID, LinkPrefix) }
