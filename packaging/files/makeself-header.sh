# makeself sources this in place of its own header, which unpacks at every run and keeps --help for itself.
# shellcheck shell=sh disable=SC2154
sed "s/@SHA256@/$SHAsum/; s/@LINES@/$SKIP/; s/@KILOBYTES@/$UNPACKED_KB/; s/@VERSION@/$LABEL/" "$LAUNCHER" >"$archname"
# The number is padded to its placeholder's width, so that the size stays true.
bytes=$(printf %-12s $(($(wc -c <"$archname") + ${filesizes:-0})))
sed -i "s/@FILE_BYTES@/$bytes/" "$archname"
