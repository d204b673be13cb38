# shellcheck shell=bash
# Bash completion for kdb(1). Commands, options and operands all come from kdb's own --help.

# Sets `words` to those of the line $1, unquoted, with ~/ and plain variables expanded.
# COMP_WORDS will not do, because it splits a SOURCE at each colon. Nothing is evaluated.
# `quote` is left with the quotation mark that is still open, if any.
_kdb_split() {
    local rest=$1 word='' begun='' letter
    local variable='^(\{([A-Za-z_][A-Za-z0-9_]*)\}|([A-Za-z_][A-Za-z0-9_]*))' name
    words=()
    while [[ $rest ]]; do
        letter=${rest:0:1} rest=${rest:1}
        if [[ ! $quote && $letter == [[:space:]] ]]; then
            [[ $begun ]] && words+=("$word")
            word='' begun=''
            continue
        elif [[ $letter == "$quote" ]]; then
            quote=''
        elif [[ $quote == "'" ]]; then
            word+=$letter
        elif [[ ! $quote && $letter == [\"\'] ]]; then
            quote=$letter
        elif [[ $letter == "\\" && (! $quote || $rest == [\"\\\$]*) ]]; then
            word+=${rest:0:1} rest=${rest:1}
        elif [[ $letter == '$' && $rest =~ $variable ]]; then
            name=${BASH_REMATCH[2]}${BASH_REMATCH[3]} rest=${rest:${#BASH_REMATCH[0]}}
            word+=${!name-}
        elif [[ $letter == '~' && ! $begun && $rest == /* ]]; then
            word+=$HOME
        else
            word+=$letter
        fi
        begun=yes
    done
    words+=("$word")
}

# Offers the lines of standard input that start with $1.
_kdb_offer() {
    local line
    while IFS= read -r line; do
        [[ $line == "$1"* ]] && COMPREPLY+=("$line")
    done
}

_kdb_commands() {
    "$1" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p'
}

# Sets `options`, `valued` (those with a value, between spaces) and `kinds` (the operands' names).
_kdb_read_help() {
    local line word previous='' usage=() section=''
    local form='^  (-[A-Za-z])?,? +(--[a-z0-9-]+)( [A-Z])?'
    while IFS= read -r line; do
        [[ $line == [A-Z]*: ]] && section=$line
        if [[ $line == 'Usage: '* ]]; then
            read -r -a usage <<<"${line//[\[\]]/}"
        elif [[ $section == Options: && $line =~ $form ]]; then
            options+=("${BASH_REMATCH[2]}" ${BASH_REMATCH[1]:+"${BASH_REMATCH[1]}"})
            [[ ${BASH_REMATCH[3]} ]] && valued+=" ${BASH_REMATCH[2]} ${BASH_REMATCH[1]} "
        fi
    done < <("$1" "$2" --help 2>/dev/null)
    for word in "${usage[@]:3}"; do
        [[ $word == -* || $word == OPTIONS || ($previous && $valued == *" $previous "*) ]] ||
            kinds+=("$word")
        previous=$word
    done
}

# A store chooses its names, and bash's own quoting of file names leaves a "$" alone.
_kdb_quote() {
    case $quote in
    "'") LC_ALL=C sed "s/'/'\\\\''/g" ;;
    '"') LC_ALL=C sed 's/["$`\\]/\\&/g; s/!/"\\!"/g' ;;
    *) LC_ALL=C sed 's/[][ !"#$&'\''()*:;<=>?@\\^`{|}~]/\\&/g' ;;
    esac
}

# Completes $3 by one level of the tree of SOURCE $2. Bash replaces only $4, the end of the line.
_kdb_tree_paths() {
    compopt +o default 2>/dev/null
    mapfile -t COMPREPLY < <("$1" ls -- "$2" 2>/dev/null | TYPED=$3 LC_ALL=C awk '
        BEGIN { typed = ENVIRON["TYPED"]; size = length(typed) }
        substr($0, 1, size) == typed {
            slash = index(substr($0, size + 1), "/")
            path = slash ? substr($0, 1, size + slash) : $0
            if (!seen[path]++) print path
        }')
    [[ ${#COMPREPLY[@]} -gt 0 ]] || return 0
    [[ ${COMPREPLY[0]} == */ ]] && compopt -o nospace 2>/dev/null
    local words quote=''
    _kdb_split "${COMP_LINE:0:COMP_POINT-${#4}}"
    mapfile -t COMPREPLY < <(printf '%s\n' "${COMPREPLY[@]#"${words[-1]}"}" | _kdb_quote)
}

# With no offer from here, bash completes file names.
_kdb() {
    local words quote='' options=() valued='' kinds=() operands=() ended='' i
    COMPREPLY=()
    _kdb_split "${COMP_LINE:0:COMP_POINT}"
    while [[ ${#words[@]} -gt 2 && ${words[0]} == [A-Za-z_]*=* ]]; do
        words=("${words[@]:1}")
    done
    local kdb=${words[0]} typed=${words[-1]} last=$((${#words[@]} - 1))
    if [[ $last -eq 1 || ($last -eq 2 && ${words[1]} == help) ]]; then
        compopt +o default 2>/dev/null
        _kdb_offer "$typed" < <(_kdb_commands "$kdb")
        [[ $typed == -* ]] && _kdb_offer "$typed" <<<$'--help\n--version'
        return 0
    fi

    _kdb_read_help "$kdb" "${words[1]}"
    for ((i = 2; i < last; i++)); do
        if [[ $ended || ${words[i]} != -?* ]]; then
            operands+=("${words[i]}")
            [[ ${kinds[0]-} == COMMAND* ]] && return 0
        elif [[ ${words[i]} == -- ]]; then
            ended=yes
        elif [[ $valued == *" ${words[i]} "* ]]; then
            ((++i == last)) && return 0
        fi
    done

    if [[ ! $ended && $typed == -* ]]; then
        _kdb_offer "$typed" < <(printf '%s\n' "${options[@]}")
        return 0
    fi
    [[ ${kinds[*]} == *PATH... && ${#operands[@]} -gt 0 ]] && kinds[${#operands[@]}]=PATH
    case ${kinds[${#operands[@]}]-} in
    PATH* | GLOB*) [[ ${words[1]} == tuning ]] || _kdb_tree_paths "$kdb" "${operands[0]-}" "$typed" "${2-}" ;;
    COMMAND*) [[ $typed == */* ]] || _kdb_offer "$typed" < <(compgen -c -- "$typed") ;;
    esac
    return 0
}

complete -o default -F _kdb kdb
