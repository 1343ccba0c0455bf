# shellcheck shell=sh
# Gets the install's token through the TPM. Nothing is left in the TPM, and the secret is in no process's arguments.

export TPM2TOOLS_TCTI="${TPM2TOOLS_TCTI:-device:/dev/tpmrm0}"

tpm() {
  (cd "$WORK" && tpm2 "$@")
}

digest() {
  sha256sum | cut -d ' ' -f 1
}

# The standard storage key, in its quicker ECC form where there is one. Fails without a usable TPM 2.0.
create_root_key() {
  command -v tpm2 >/dev/null || return
  tpm createprimary -Q -C o -G ecc -c root.ctx || tpm createprimary -Q -C o -G rsa -c root.ctx || return
  tpm readpublic -Q -c root.ctx -o root.pub
}

# create_endorsement_key FINGERPRINT takes the one with that fingerprint, or else RSA's. Sets `certificate_index`.
create_endorsement_key() {
  for kind in rsa:0x01c00002 ecc:0x01c0000a rsa:0x01c00002; do
    certificate_index=${kind#*:}
    tpm createek -G "${kind%:*}" -c ek.ctx -u ek.pub || continue
    tpm readpublic -Q -c ek.ctx -f der -o ek.der
    if [ -z "$1" ] || [ "$1" = "sha256:$(digest <"$WORK/ek.der")" ]; then return 0; fi
  done
  [ -s "$WORK/ek.pub" ]
}

encoded() {
  base64 <"$WORK/$1" | tr -d '\n'
}

answered() {
  sed -n "s/.*\"$1\":\"\\([^\"]*\\)\".*/\\1/p" "$WORK/attestation"
}

open_credential() {
  # The header of tpm2-tools' own file format.
  { printf '\272\334\300\336\000\000\000\001' && answered credentialBlob | base64 -d &&
    answered encryptedSecret | base64 -d; } >"$WORK/credential"
  tpm startauthsession --policy-session -S session.ctx
  tpm policysecret -Q -S session.ctx -c e
  tpm activatecredential -Q -c root.ctx -C ek.ctx -i credential -o secret -P session:session.ctx
  tpm flushcontext session.ctx || :
  od -A n -v -t x1 "$WORK/secret" | tr -d ' \n' >"$WORK/secret.hex"
}

# Writes $WORK/authorization, but only if the ticket's URL and CA are the server's own.
attest() {
  step 'asking the TPM to open the token'
  create_endorsement_key "$(field tpm-key <"$WORK/ticket")"
  tpm nvread -Q -o ek.crt "$certificate_index" 2>/dev/null || : >"$WORK/ek.crt"
  printf '{"purpose":"install","ekPub":"%s","srkPub":"%s","ekCert":"%s"}' \
    "$(encoded ek.pub)" "$(encoded root.pub)" "$(encoded ek.crt)" >"$WORK/request"
  request "$WORK/attestation" "$HTTP_URL/attest" \
    --header 'Content-Type: application/json' --data-binary "@$WORK/request"
  open_credential
  of_ticket=$(printf '%s %s' "$(field url <"$WORK/ticket")" "$(field ca <"$WORK/ticket")" | digest)
  [ "$({ cat "$WORK/secret.hex" && printf %s "$of_ticket"; } | digest)" = "$(answered proof)" ] ||
    fail 'the ticket was altered on its way here'
  { printf 'Authorization: Bearer %s~' "$(answered name)" && cat "$WORK/secret.hex" && echo; } >"$WORK/authorization"
}
