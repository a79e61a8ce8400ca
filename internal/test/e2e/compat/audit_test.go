package compat_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/constant"
	"go/types"
	"net/netip"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mqttwall/mqttwall/internal/observe/audit"
	"github.com/mqttwall/mqttwall/internal/test/testbed"
)

// auditFields lists what the audit log writes of a full record, of its repeats and of a flood, and the events.
func auditFields(t *testing.T, _ []string) (names []string) {
	var written bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		log, err := audit.Open(audit.Options{Output: &written})
		testbed.Must(t, err)
		record := fullRecord()
		for i := range 300 {
			record.Topic = fmt.Sprint(i / 3)
			log.Write(record)
			time.Sleep(time.Millisecond) // on the test's own clock
		}
		testbed.Must(t, log.Close())
	})
	for line := range bytes.Lines(written.Bytes()) {
		var fields map[string]json.RawMessage
		testbed.Must(t, json.Unmarshal(line, &fields))
		for name, value := range fields {
			if value[0] == '"' {
				names = append(names, "field "+name+" string")
			} else if json.Unmarshal(value, new(float64)) == nil {
				names = append(names, "field "+name+" number")
			}
		}
	}
	return append(names, auditEvents(t)...)
}

func fullRecord() audit.Record {
	record := audit.Record{Remote: netip.MustParseAddrPort("192.0.2.1:4000"), Evidence: []byte{0x80}}
	for _, field := range reflect.ValueOf(&record).Elem().Fields() {
		if field.Kind() == reflect.String {
			field.SetString("text")
		}
	}
	record.Event = audit.Violation // the one that has an offset
	return record
}

func auditEvents(t *testing.T) (names []string) {
	event := reflect.TypeFor[audit.Event]()
	scope := loadPackages(t, event.PkgPath())[0].Scope()
	for _, id := range scope.Names() {
		if c, ok := scope.Lookup(id).(*types.Const); ok && c.Type() == scope.Lookup(event.Name()).Type() {
			names = append(names, "event "+constant.StringVal(c.Val()))
		}
	}
	return names
}
