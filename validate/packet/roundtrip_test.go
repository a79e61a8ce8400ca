package packet

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"pgregory.net/rapid"
)

// TestMain sets a seed that the command line can replace.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

type codec interface {
	Parse(frame []byte, v Version) error
	Append(dst []byte, v Version) []byte
}

// versionedConnect gives Connect the methods of the other packets.
type versionedConnect struct{ Connect }

func (p *versionedConnect) Parse(frame []byte, _ Version) error { return p.Connect.Parse(frame) }
func (p *versionedConnect) Append(dst []byte, _ Version) []byte { return p.Connect.Append(dst) }

func blanks() []codec {
	return []codec{
		&versionedConnect{}, &Connack{}, &Publish{}, &Ack{}, &Subscribe{}, &Suback{},
		&Unsubscribe{}, &Unsuback{}, &Disconnect{}, &Auth{},
	}
}

// describe prints a packet so that nil and empty slices look alike.
func describe(p codec) string {
	if c, ok := p.(*versionedConnect); ok {
		flat := c.Connect
		flat.Will = nil
		return fmt.Sprintf("%+v %+v", flat, c.Will)
	}
	return fmt.Sprintf("%+v", p)
}

// drawer makes packets with only the fields that its version has.
type drawer struct {
	t *rapid.T
	v Version
}

func (d drawer) bytes() []byte  { return rapid.SliceOfN(rapid.Byte(), 0, 150).Draw(d.t, "bytes") }
func (d drawer) upTo(n int) int { return rapid.IntRange(0, n).Draw(d.t, "number") }
func (d drawer) flag() bool     { return d.upTo(1) == 1 }
func (d drawer) id() ID         { return ID(d.upTo(0xffff)) }

func (d drawer) code() Code {
	if d.v != V5 {
		return Success
	}
	return Code(d.upTo(255))
}

func (d drawer) props() Properties {
	if d.v != V5 {
		return nil
	}
	return d.bytes()
}

func (d drawer) connect() codec {
	p := Connect{
		Version: d.v, Bridge: d.flag(), CleanStart: d.flag(), KeepAlive: uint16(d.id()), Properties: d.props(), ClientID: d.bytes(),
	}
	if d.flag() {
		p.Will = &Will{QoS(d.upTo(2)), d.flag(), d.props(), d.bytes(), d.bytes()}
	}
	if d.flag() {
		p.HasUsername, p.Username = true, d.bytes()
	}
	if d.flag() {
		p.HasPassword, p.Password = true, d.bytes()
	}
	return &versionedConnect{p}
}

// packets returns one packet for each of blanks.
func (d drawer) packets() []codec {
	publish := &Publish{d.flag(), QoS(d.upTo(2)), d.flag(), d.bytes(), 0, d.props(), d.bytes()}
	if publish.QoS > 0 {
		publish.ID = d.id()
	}
	sub := Subscription{Filter: d.bytes(), QoS: QoS(d.upTo(2))}
	unsuback, auth := &Unsuback{ID: d.id()}, &Auth{d.code(), d.props()}
	if d.v == V5 {
		sub.NoLocal, sub.RetainAsPublished, sub.RetainHandling = d.flag(), d.flag(), uint8(d.upTo(2))
		unsuback.Properties, unsuback.Codes = d.props(), []Code{d.code(), d.code()}
	}
	return []codec{
		d.connect(), &Connack{d.v != V31 && d.flag(), d.code(), d.props()}, publish,
		&Ack{PUBACK + Type(d.upTo(3)), d.id(), d.code(), d.props()},
		&Subscribe{d.id(), d.props(), []Subscription{sub, {Filter: d.bytes()}}},
		&Suback{d.id(), d.props(), []Code{d.code(), UnspecifiedError}},
		&Unsubscribe{d.id(), d.props(), [][]byte{d.bytes(), d.bytes()}}, unsuback,
		&Disconnect{d.code(), d.props()}, auth,
	}
}

func TestRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.SampledFrom([]Version{V31, V311, V5}).Draw(t, "version")
		for i, want := range (drawer{t, v}).packets() {
			frame, got := want.Append([]byte("kept"), v)[4:], blanks()[i]
			if err := got.Parse(frame, v); err != nil || describe(got) != describe(want) {
				t.Fatalf("%x gives %s, %v; want %s", frame, describe(got), err, describe(want))
			}
			if p, ok := want.(*Publish); ok && p.Size(v) != len(frame) {
				t.Fatalf("Size is %d for %d bytes", p.Size(v), len(frame))
			}
			for n := range frame {
				if e, ok := errors.AsType[*Error](got.Parse(frame[:n], v)); !ok || e.Offset > n {
					t.Fatalf("%x cut to %d bytes gives %v", frame, n, e)
				}
			}
		}
	})
}

// FuzzParse holds that whatever parses is written in a form that parses and is stable.
func FuzzParse(f *testing.F) {
	for _, c := range wireCases {
		f.Add(unhex(c.hex), byte(c.version-V31))
	}
	f.Fuzz(func(t *testing.T, frame []byte, level byte) {
		v := V31 + Version(level%3)
		for _, p := range blanks() {
			if p.Parse(frame, v) != nil {
				continue
			}
			written := p.Append(nil, v)
			if err := p.Parse(written, v); err != nil || !bytes.Equal(p.Append(nil, v), written) {
				t.Fatalf("%x was written as %x, which gives %s, %v", frame, written, describe(p), err)
			}
		}
		if kept := Properties(frame).Without(); !bytes.HasPrefix(frame, kept) {
			t.Fatalf("the properties of %x are %x", frame, kept)
		}
	})
}
