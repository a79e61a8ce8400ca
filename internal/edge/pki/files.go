// Package pki reads and makes certificates, keys and revocation lists.
package pki

import (
	"bytes"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readBlocks returns a file's PEM blocks of the types, or its DER values as blocks of the first type.
// It refuses a file that is damaged anywhere, or still being written: with one revocation list of
// two, revoked clients would get in.
func readBlocks(file string, types ...string) ([]*pem.Block, error) {
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; join its files with `cat %[1]s/*.pem > all.pem`", file)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	blocks, err := decode(data, types[0])
	if err != nil {
		return nil, fmt.Errorf("%s holds no readable %s: %w", file, types[0], err)
	}
	if err := refuseContainers(file, blocks, types); err != nil {
		return nil, err
	}
	blocks = slices.DeleteFunc(blocks, func(b *pem.Block) bool { return !slices.Contains(types, b.Type) })
	if len(blocks) == 0 {
		return nil, fmt.Errorf("%s has no PEM block of the type %s", file, types[0])
	}
	return blocks, nil
}

const pemBegin = "-----BEGIN "

var commentLine = regexp.MustCompile(`(?m)^#.*$`)

func decode(data []byte, derType string) ([]*pem.Block, error) {
	// Windows puts a byte order mark first, and its shell writes UTF-16.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !bytes.Contains(text, []byte(pemBegin)) {
		return splitDER(data, derType)
	}
	text = commentLine.ReplaceAll(text, nil)
	// Where files were joined, a block can begin after a mark or the end of another.
	text = bytes.ReplaceAll(text, []byte(pemBegin), []byte("\n"+pemBegin))
	text = bytes.ReplaceAll(text, []byte("\ufeff"), nil)
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	if len(blocks) < bytes.Count(text, []byte(pemBegin)) {
		return nil, errors.New("a PEM block is damaged or cut off")
	}
	return blocks, nil
}

func splitDER(data []byte, blockType string) (blocks []*pem.Block, err error) {
	for len(blocks) == 0 || len(bytes.Trim(data, "\x00\r\n ")) > 0 {
		var value asn1.RawValue
		if data, err = asn1.Unmarshal(data, &value); err != nil || value.Tag != asn1.TagSequence {
			return nil, errors.New("it is neither PEM nor whole DER")
		}
		blocks = append(blocks, &pem.Block{Type: blockType, Bytes: value.FullBytes})
	}
	return blocks, nil
}

// The object identifiers, in DER, that stand near the start of a container.
const (
	oidData       = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"
	oidSignedData = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02"
	oidPBES2      = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d"
)

// refuseContainers says how to unpack a file, unless one of its blocks is usable as it is.
func refuseContainers(file string, blocks []*pem.Block, types []string) (err error) {
	for _, block := range blocks {
		has := func(oid string) bool { return bytes.Contains(block.Bytes[:min(32, len(block.Bytes))], []byte(oid)) }
		switch wanted := slices.Contains(types, block.Type); {
		case block.Type == "PKCS7":
			err = fmt.Errorf("%s is PKCS #7; convert it with `openssl pkcs7 -print_certs -in %[1]s -out new.pem`", file)
		case has(oidSignedData):
			err = fmt.Errorf("%s is PKCS #7; convert it with `openssl pkcs7 -print_certs -inform DER -in %[1]s -out new.pem`", file)
		case has(oidData):
			err = fmt.Errorf("%s is PKCS #12; convert it with `openssl pkcs12 -nodes -in %[1]s -out new.pem`", file)
		case wanted && (has(oidPBES2) || block.Type == encryptedKey || block.Headers["DEK-Info"] != ""):
			err = fmt.Errorf("the key in %s has a passphrase; remove it with `openssl pkey -in %[1]s -out new.pem`", file)
		case wanted:
			return nil
		}
	}
	return err
}
