# fish completion for mqttwall, which supplies the candidates itself.
function __mqttwall_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    set -l value (string replace -r -- '^--[^=]*=' '' "$current")
    set -l program (string replace -r -- '^~' "$HOME" $words[1])
    set -l candidates ($program complete -- $words[2..] "$current" 2>/dev/null)
    switch "$candidates[1]"
        case :files
            set candidates (__fish_complete_path "$value")
        case :folders
            set candidates (__fish_complete_directories "$value")
    end
    string join -- \n "$flag"$candidates
end

complete -c mqttwall -f -a '(__mqttwall_complete)'
