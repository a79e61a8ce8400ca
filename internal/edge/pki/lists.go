package pki

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"slices"
)

func loadLists(file string) ([]*x509.RevocationList, error) {
	blocks, err := readBlocks(file, "X509 CRL")
	if err != nil {
		return nil, err
	}
	lists := make([]*x509.RevocationList, len(blocks))
	for i, block := range blocks {
		if lists[i], err = parseList(block.Bytes); err != nil {
			return nil, fmt.Errorf("%s holds no readable X509 CRL: %w", file, err)
		}
	}
	return lists, nil
}

// versionTwo is the field that a list of version 2 begins with, and one of version 1 lacks.
var versionTwo = []byte{asn1.TagInteger, 1, 1}

// parseList also reads version 1, which `openssl ca` writes unless its config sets crlnumber.
// crypto/x509 is shown such a list as version 2, and checks the signature over what was signed.
func parseList(der []byte) (*x509.RevocationList, error) {
	var outer struct{ Signed, Algorithm, Signature asn1.RawValue }
	if _, err := asn1.Unmarshal(der, &outer); err != nil || len(outer.Signed.Bytes) == 0 || outer.Signed.Bytes[0] == asn1.TagInteger {
		return x509.ParseRevocationList(der)
	}
	signed := outer.Signed.FullBytes
	outer.Signed.FullBytes, outer.Signed.Bytes = nil, slices.Concat(versionTwo, outer.Signed.Bytes)
	der, err := asn1.Marshal(outer)
	if err != nil {
		return nil, err
	}
	list, err := x509.ParseRevocationList(der)
	if err == nil {
		list.RawTBSRevocationList = signed
	}
	return list, err
}
