package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// said returns the mistakes of a config, or else its warnings.
func said(text, dir string) string {
	cfg, err := Parse([]byte(completed(text)), dir)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(cfg.Warnings)
}

func folderWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestMistakesInLoginsAreNamed(t *testing.T) {
	dir := folderWith(t, map[string]string{"plain": "ann:hunter2\n", "empty": "", "two": "a\nhunter2\n", "pem": "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"})
	t.Setenv("SHORT", "hunter2")
	const jwt = "[auth.jwt]\nsecret = 'a secret of at least thirty-two bytes'\n"
	for text, want := range map[string]string{
		jwt:                               "[]",
		"[auth]":                          "has no method",
		"[auth]\npassword_file = 'plain'": "warning: auth.password_file: line 1: it has no hash",
		"[auth]\npassword_file = 'empty'": "has no user",
		"[auth.jwt]":                      "needs exactly one of",
		jwt + "key_file = 'pem'":          "needs exactly one of",
		"[auth.jwt]\nsecret = 'hunter2'":  "may be guessed",
		"[auth.jwt]\nsecret = ''":         "cannot be empty",
		"[auth.jwt]\nsecret_file = 'pem'": "secret_file: holds a key in PEM",
		"[auth.jwt]\nkey_file = 'pem'":    "openssl pkey -pubout",
		"[auth.jwt]\njwks_url = 'https://id.example/keys'":                            "audience: is not set",
		oneUpstream + "username = 'w'\npassword = 'w:$7$101$hunter2'\n" + jwt:         "needs the password itself",
		jwt + "[[rule]]\naction = 'deny'\non = ['publish']\ntopics = ['{claims.a}']":  "is written {claim.NAME}",
		"[admin]\ntoken_env = 'SHORT'":                                                "at least 16",
		"[auth.http]":                                                                 "url: must be set",
		"[auth.http]\nurl = 'hunter2'":                                                "must be an address",
		"[auth.http]\nurl = 'http://id.example'":                                      "is not https",
		oneListener + "auth = ['jwt']":                                                `"jwt" is not set up`,
		oneListener + "auth = ['certificate']":                                        "needs client_ca_file",
		oneListener + "auth = []\n" + jwt:                                             "no listener's auth lists it",
		oneUpstream + "password = 'hunter2'":                                          "username: must be set",
		oneUpstream + "username = 'wall'":                                             "no client gets this login",
		oneUpstream + "username = 'wall'\n" + jwt + "mode = 'observe'":                "no client gets this login",
		oneUpstream + "username = 'w'\npassword_file = 'two'\n" + jwt:                 "password_file: must be one line",
		jwt + "[[rule]]\naction = 'deny'\non = ['connect']\nclaims = { role = 'a' }":  "claims.role: must be a list",
		jwt + "[[rule]]\naction = 'deny'\non = ['connect']\nclaims = { role = [] }":   "values of the claim role is empty",
		jwt + "[[rule]]\naction = 'deny'\non = ['publish']\ntopics = ['{claim.a/b}']": "cannot hold a slash",
		"[[rule]]\naction = 'deny'\non = ['connect']\nclaims = { role = ['a'] }":      "can never match",
	} {
		if got := said(text, dir); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("for\n%s\ngot %s\nwant %s", text, got, want)
		}
	}
}
