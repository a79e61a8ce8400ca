package passwd

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/argon2"
)

const (
	// New hashes have the iterations of mosquitto 2.1, and the only size of salt that 2.0 reads.
	newIterations, newSaltSize = 1000, 12

	// A hash that costs more than this would let any stranger stall all logins.
	maxIterations = 10_000_000
	maxArgonKiB   = 128 << 10
	maxArgonTime  = 64
)

// hash is what a file keeps of a password.
type hash struct {
	digest []byte
	derive func(password []byte) []byte
	// needsMemory says that derive takes tens of MiB.
	needsMemory bool
}

// matches reads a password as mosquitto does, up to its first NUL.
func (h *hash) matches(password []byte) bool {
	password, _, _ = bytes.Cut(password, []byte{0})
	return subtle.ConstantTimeCompare(h.derive(password), h.digest) == 1
}

var (
	errUnknownHash = errors.New("it has no hash that mosquitto_passwd writes; mosquitto_passwd -U hashes a file of plain passwords")
	errDamagedHash = errors.New("its hash is cut off or altered")
	errCostlyHash  = errors.New("its hash takes too much time or memory to check")
)

func parseHash(text string) (*hash, error) {
	switch fields := strings.Split(text, "$"); {
	case fields[0] != "" || len(fields) < 2:
	case fields[1] == "6":
		return parseSHA512(fields[2:])
	case fields[1] == "7":
		return parsePBKDF2(fields[2:])
	case fields[1] == "argon2id":
		return parseArgon2id(fields[2:])
	}
	return nil, errUnknownHash
}

// saltAndDigest reads the last two fields of each kind of hash. mosquitto makes all digests 64 bytes long.
func saltAndDigest(encoding *base64.Encoding, fields []string, count int) (salt, digest []byte, err error) {
	if len(fields) != count {
		return nil, nil, errDamagedHash
	}
	salt, saltErr := encoding.DecodeString(fields[count-2])
	digest, err = encoding.DecodeString(fields[count-1])
	if saltErr != nil || err != nil || len(digest) != sha512.Size {
		return nil, nil, errDamagedHash
	}
	return salt, digest, nil
}

func parseSHA512(fields []string) (*hash, error) {
	salt, digest, err := saltAndDigest(base64.StdEncoding, fields, 2)
	if err != nil {
		return nil, err
	}
	return &hash{digest: digest, derive: func(password []byte) []byte {
		sum := sha512.Sum512(slices.Concat(password, salt))
		return sum[:]
	}}, nil
}

func parsePBKDF2(fields []string) (*hash, error) {
	salt, digest, err := saltAndDigest(base64.StdEncoding, fields, 3)
	if err != nil {
		return nil, err
	}
	switch iterations, err := strconv.Atoi(fields[0]); {
	case err != nil || iterations < 1:
		return nil, errDamagedHash
	case iterations > maxIterations:
		return nil, errCostlyHash
	default:
		return &hash{digest: digest, derive: func(password []byte) []byte { return stretch(password, salt, iterations) }}, nil
	}
}

func stretch(password, salt []byte, iterations int) []byte {
	digest, _ := pbkdf2.Key(sha512.New, string(password), salt, iterations, sha512.Size) // nil matches no digest
	return digest
}

func parseArgon2id(fields []string) (*hash, error) {
	salt, digest, err := saltAndDigest(base64.RawStdEncoding, fields, 4)
	if err != nil {
		return nil, err
	}
	var kib, passes uint32
	var lanes uint8
	switch _, err := fmt.Sscanf(fields[0]+" "+fields[1], "v=19 m=%d,t=%d,p=%d", &kib, &passes, &lanes); {
	case err != nil || passes == 0 || lanes == 0:
		return nil, errDamagedHash
	case kib > maxArgonKiB || passes > maxArgonTime:
		return nil, errCostlyHash
	}
	return &hash{digest: digest, needsMemory: true, derive: func(password []byte) []byte {
		return argon2.IDKey(password, salt, passes, kib, lanes, sha512.Size)
	}}, nil
}

func newHash(password []byte) string {
	salt := make([]byte, newSaltSize)
	_, _ = rand.Read(salt) // it never fails
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("$7$%d$%s$%s", newIterations, encode(salt), encode(stretch(password, salt, newIterations)))
}
