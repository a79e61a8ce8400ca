package admin

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"io"

	"github.com/mqttwall/mqttwall/internal/observe/logging"
	"github.com/mqttwall/mqttwall/internal/session/queue"
)

// export writes JSON lines, each a description followed by the fields of an api.Content. It encodes
// the content as it goes, where encoding/json would hold a large message several times over.
type export struct{ out *bufio.Writer }

func (c *call) export() export {
	return export{bufio.NewWriterSize(c.stream("application/x-ndjson"), 32<<10)}
}

// writeLine checks only the last write, as a bufio.Writer keeps its first error.
func writeLine[T any](e export, description T, m *queue.Message) error {
	object, err := json.Marshal(description)
	if err != nil {
		return err
	}
	_, _ = logging.Escaping(e.out).Write(object[:len(object)-len("}")])
	e.field("payload_base64", m.Payload)
	if len(m.Properties) > 0 {
		e.field("properties_base64", m.Properties)
	}
	_, _ = e.out.WriteString("}\n")
	return e.out.Flush()
}

func (e export) field(name string, value []byte) {
	_, _ = io.WriteString(e.out, `,"`+name+`":"`)
	encoder := base64.NewEncoder(base64.StdEncoding, e.out)
	_, _ = encoder.Write(value)
	_ = encoder.Close()
	_ = e.out.WriteByte('"')
}
