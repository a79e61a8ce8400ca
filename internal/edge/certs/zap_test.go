package certs

import (
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/zap"
)

func TestDurationsAreLoggedWithTheirUnit(t *testing.T) {
	var out strings.Builder
	zap.New(zapBridge{zerolog.New(&out)}).Error("will retry", zap.Duration("retrying_in", time.Minute), zap.Int("attempt", 2))
	if got := out.String(); !strings.Contains(got, `"attempt":2,"retrying_in":"1m0s"`) {
		t.Error("the log has", got)
	}
}
