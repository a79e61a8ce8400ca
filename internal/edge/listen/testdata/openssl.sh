#!/bin/sh
# Makes, in the folder $1, the files that people make with the openssl command.
set -eu
cd "$1"

printf '%s\n' '[req]' 'distinguished_name = none' '[none]' \
	'[authority]' 'basicConstraints = critical,CA:true' \
	'[old_authority]' 'keyUsage = keyCertSign,cRLSign' \
	'[server]' 'subjectAltName = IP:127.0.0.1' \
	'[ca]' 'default_ca = list' '[list]' 'database = index' 'default_md = sha256' 'default_crl_days = 1' \
	'[numbered]' 'authorityKeyIdentifier = issuer:always' >config
export OPENSSL_CONF=config

# key NAME [OPTION...] begins with an EC PARAMETERS block.
key() {
	name=$1 && shift
	openssl ecparam -genkey -name prime256v1 -out "$name.key" "$@"
}

# root NAME [OPTION...]
root() {
	name=$1 && shift
	key "$name"
	openssl req -x509 -new -key "$name.key" -subj "/CN=$name" -out "$name.pem" "$@"
}

# issue NAME CA [OPTION...]
issue() {
	name=$1 ca=$2 && shift 2
	[ -e "$name.key" ] || key "$name"
	openssl req -new -key "$name.key" -subj "/CN=$name" |
		openssl x509 -req -CA "$ca.pem" -CAkey "$ca.key" -CAcreateserial -out "$name.pem" "$@"
}

root root -extensions authority
root other -extensions authority
root bare-root
root usage-root -extensions old_authority
root sha1-root -extensions authority -sha1
issue upper root -extfile config -extensions authority
issue lower upper -extfile config -extensions authority

openssl genrsa -traditional -out rsa.key 2048
issue rsa root -extfile config -extensions server
issue server root -extfile config -extensions server
issue deep lower -extfile config -extensions server
openssl genrsa -out rsa512.key 512
openssl genrsa -out rsa1024.key 1024
openssl genpkey -algorithm ed25519 -out ed25519.key
key explicit -param_enc explicit
key brainpool -name brainpoolP256r1
for name in device stolen rsa512 rsa1024 ed25519 explicit brainpool; do issue $name root; done
for name in bare-root usage-root sha1-root; do issue of-$name $name; done
issue negative root -set_serial -5
issue sha1 root -sha1
issue of-upper upper
cat upper.pem >>of-upper.pem

cat root.pem upper.pem lower.pem deep.pem >reversed.pem
cat upper.pem deep.pem deep.key lower.pem >shuffled.pem
openssl pkey -in server.key -out pkcs8.key
openssl pkey -in server.key -outform DER -out der.key
openssl pkey -in server.key -aes128 -passout pass:secret -out encrypted.key
openssl pkcs8 -topk8 -in server.key -passout pass:secret -outform DER -out encrypted-der.key
openssl rsa -in rsa.key -traditional -aes128 -passout pass:secret -out encrypted-rsa.key
openssl pkcs12 -export -in server.pem -inkey server.key -certfile root.pem -passout pass: -out server.p12
openssl pkcs12 -in server.p12 -passin pass: -nodes -out bags.pem
openssl x509 -in server.pem -outform DER -out server.der
openssl x509 -in server.pem -addtrust serverAuth -out trusted-server.pem

openssl x509 -in root.pem -outform DER -out root.der
openssl x509 -in root.pem -text -out text.pem
openssl crl2pkcs7 -nocrl -certfile root.pem -out root.p7b
sed 's/ CERTIFICATE/ X509 CERTIFICATE/' root.pem >old-label.pem
{ sed 's/^/# /' other.pem && cat root.pem; } >commented.pem
for name in other root; do printf '\357\273\277' && awk '{ printf "%s\r\n", $0 }' $name.pem; done >windows.pem
iconv -t UTF-16 root.pem >utf16.pem
openssl x509 -in root.pem -trustout -setalias devices -out trusted.pem
openssl x509 -in root.pem -addtrust clientAuth -addreject serverAuth -out for-clients.pem
openssl x509 -in root.pem -addtrust serverAuth -out for-servers.pem
{ cat other.pem && openssl x509 -in root.pem -addreject anyExtendedKeyUsage; } >rejected-root.pem
{ cat root.pem && openssl x509 -in upper.pem -addreject clientAuth; } >rejected-upper.pem
cat root.pem other.pem >both.pem

: >index
openssl ca -gencrl -cert other.pem -keyfile other.key -out other.crl
openssl ca -revoke stolen.pem -cert root.pem -keyfile root.key
openssl ca -gencrl -cert root.pem -keyfile root.key -out v1.crl
openssl ca -gencrl -cert root.pem -keyfile root.key -crlexts numbered -out v2.crl
openssl ca -gencrl -cert root.pem -keyfile root.key -md sha1 -out sha1.crl
cat other.crl v2.crl >two.crl
for name in other v1; do openssl crl -in $name.crl -outform DER; done >two-der.crl
openssl crl -in v2.crl -outform DER -out der.crl
