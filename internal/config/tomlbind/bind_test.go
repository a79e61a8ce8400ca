package tomlbind

import (
	"testing"
	"time"
)

// A bare date is known only by the name that the parser gives its time zone.
func TestADateWithoutQuotesIsInUTC(t *testing.T) {
	var d Document
	var got struct {
		Until time.Time `toml:"until"`
	}
	table, _ := d.Parse("until = 2030-01-31")
	Bind(&d, table, &got)
	zone := table["until"].(time.Time).Location()
	if want := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC); !got.Until.Equal(want) || zone.String() != localDate {
		t.Errorf("got %v from the zone %s, want %v", got.Until, zone, want)
	}
}
