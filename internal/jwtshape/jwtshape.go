// Package jwtshape spots a JSON Web Token, to keep it out of logs.
package jwtshape

import "regexp"

// A token begins with two JSON objects in base64, of which the first has at least {"alg":"none"}.
var start = regexp.MustCompile(`(eyJ|ey[AIK]|ewo|ew0)[\w-]{16,}=*\.e[wy3]`)

// In reports whether text holds a token, or the start of one.
func In(text []byte) bool { return start.Match(text) }
