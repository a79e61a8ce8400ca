#compdef mqttwall
# zsh completion for mqttwall, which supplies the candidates itself.
_mqttwall() {
	local -a candidates
	candidates=(${(f)"$(${~words[1]} complete -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
	compset -P 1 '--*='
	case $candidates[1] in
	:files) _files ;;
	:folders) _files -/ ;;
	*)
		candidates=(${candidates/$'\t'/:})
		_describe mqttwall candidates
		;;
	esac
}

if [[ $funcstack[1] == _mqttwall ]]; then
	_mqttwall "$@"
else
	compdef _mqttwall mqttwall
fi
