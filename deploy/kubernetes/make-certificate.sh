#!/bin/sh
# Makes a certificate for the scaler and the workers, which lasts a year, in the folder tls. Run it again to renew the
# certificate. It keeps the authority of its first run, so that clients go on trusting what it signs.
set -eu
name=scaler.taskhub.svc # as in the triggers' scalerAddress
umask 077
mkdir -p tls
cd tls

if [ ! -f ca.crt ]; then
	openssl ecparam -name prime256v1 -genkey -noout -out ca.key
	openssl req -x509 -key ca.key -subj "/CN=taskhub authority" -days 3650 -out ca.crt \
		-addext keyUsage=critical,keyCertSign
fi
openssl ecparam -name prime256v1 -genkey -noout -out tls.key
printf 'subjectAltName=DNS:%s\nextendedKeyUsage=serverAuth\n' "$name" >extensions.txt
openssl req -new -key tls.key -subj "/CN=$name" |
	openssl x509 -req -CA ca.crt -CAkey ca.key -CAcreateserial -days 365 -extfile extensions.txt -out tls.crt
rm extensions.txt
