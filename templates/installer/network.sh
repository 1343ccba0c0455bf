# shellcheck shell=sh
# Brings up the card that the machine booted from.

CARD_SECONDS=60
# A switch port may take half a minute to forward, and a fast link as long to train.
LINK_SECONDS=90
DHCP_TRIES=300

# Sets `card`.
find_card() {
  for _ in $(seq "$CARD_SECONDS"); do
    card=$(grep -lixF "$1" /sys/class/net/*/address | head -n 1 | cut -d / -f 5)
    [ -z "$card" ] || return 0
    load_new_drivers || sleep 1
  done
  say "FAILED: no network card has the address $1; the netboot image may lack its driver or firmware"
  say "the cards found are: $(cat /sys/class/net/*/address | grep -v '^00:00:00:00:00:00$' | tr '\n' ' ')"
  return 1
}

wait_for_link() {
  for _ in $(seq "$LINK_SECONDS"); do
    if grep -qsx 1 "/sys/class/net/$card/carrier"; then return; fi
    sleep 1
  done
  say "warning: $card has no link yet"
}

start_network() {
  ip link set lo up
  find_card "$(kernel_argument mac | tr - :)" || return
  address=$(kernel_argument ip)
  say "starting $card with ${address:-DHCP}"
  ip link set "$card" up || return
  wait_for_link
  if [ -n "$address" ]; then
    interface=$card ip=${address%/*} mask=${address#*/} router=$(kernel_argument gateway) \
      dns=$(kernel_argument dns | tr , ' ') sh "$HERE/set-address" bound
  else
    # udhcpc runs the script itself, and stays behind to renew the lease.
    chmod +x "$HERE/set-address"
    udhcpc -i "$card" -s "$HERE/set-address" -n -t "$DHCP_TRIES" -T 3 >/dev/null 2>&1 && return
    say "FAILED: no DHCP server answered on $card"
    return 1
  fi
}
