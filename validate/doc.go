// Package validate checks both directions of an MQTT 3.1, 3.1.1 or 5.0
// connection, frame by frame, and says which rule a frame broke at which byte.
//
// A [Conn] holds the protocol state of one connection. Offer the bytes that
// arrive from either side to [Conn.Next], and act on its [Verdict]. Tell it of
// frames that you make yourself with [Conn.Note], and of a PUBLISH that you
// keep from its receiver with [Conn.Withhold]. [Checks] lists the catalogue.
//
// The package does no I/O, reads no clock and never writes to its input.
package validate
