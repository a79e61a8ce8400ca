package audit

import "testing"

func TestSafeTopicShowsNoPayload(t *testing.T) {
	for topic, want := range map[string]string{
		"":                          "",
		"plant/Küche 1/temp":        "plant/Küche 1/temp",
		"plant/+/temp/#":            "plant/+/temp/#",
		"plant/temp\x00\x01secret":  "plant/…",
		"plant/tempsecret\xff":      "plant/…",
		"plant/tempc2Vj+cmV0":       "plant/…",
		`plant/temp{"key":"a/b/c"}`: "plant/…",
		"plant/temp secret/a\n":     "plant/…",
		"tempsecret#":               "…",
	} {
		if got := SafeTopic([]byte(topic)); got != want {
			t.Errorf("%q is shown as %q, want %q", topic, got, want)
		}
	}
}
