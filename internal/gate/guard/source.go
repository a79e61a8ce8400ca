package guard

import (
	"net/netip"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// source is an IPv4 address in its mapped form, or an IPv6 /64, since one host
// can use all of that.
type source [16]byte

const sourceBits = 64

func sourceOf(addr netip.Addr) source {
	s := source(addr.As16())
	if !addr.Unmap().Is4() {
		clear(s[sourceBits/8:])
	}
	return s
}

func (s source) network() netip.Prefix {
	addr := netip.AddrFrom16(s).Unmap()
	return netip.PrefixFrom(addr, min(addr.BitLen(), sourceBits))
}

// maxSources bounds each table that strangers can fill.
const maxSources = 65536

// table forgets the source that was used longest ago when it is full.
type table[V any] = simplelru.LRU[source, V]

func newTable[V any]() *table[V] {
	t, err := simplelru.NewLRU[source, V](maxSources, nil)
	if err != nil {
		panic(err) // only for a size below 1
	}
	return t
}
