# bash completion for mqttwall, which supplies the candidates itself.
_mqttwall() {
	local line=${COMP_LINE:0:COMP_POINT} words candidate
	# COMP_WORDS would be split at each = and :, as in --upstream=mqtt://host.
	# shellcheck disable=SC2162 # a backslash keeps a space inside its word
	read -a words <<<"$line"
	[[ $line == *[^\\][[:space:]] ]] && words+=("")

	COMPREPLY=()
	while IFS=$'\t' read -r candidate _; do
		case $candidate in
		:files) compopt -o default ;;
		:folders) compopt -o dirnames ;;
		*) COMPREPLY+=("$candidate") ;;
		esac
	done < <("${1/#\~/$HOME}" complete -- "${words[@]:1}" 2>/dev/null)
}
complete -F _mqttwall mqttwall
