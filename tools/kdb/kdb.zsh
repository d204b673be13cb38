#compdef kdb
# Zsh completion for kdb(1). Commands, options and operands all come from kdb's own --help.

# Sets REPLY to the word $1 unquoted, with ~/ and plain variables expanded. Nothing is evaluated.
_kdb_expand() {
    local rest=$1 name
    local -a match mbegin mend
    REPLY=
    [[ $rest == '~/'* ]] && REPLY=${(q)HOME} rest=${rest#\~}
    while [[ $rest == (#b)([^\$]#)\$(\{[[:IDENT:]]##\}|[[:IDENT:]]##)(*) ]]; do
        name=${match[2]//[\{\}]/}
        REPLY+=$match[1]${(P)name} rest=$match[3]
    done
    REPLY+=$rest
    REPLY=${(Q)REPLY}
}

_kdb_commands() {
    local -a lines=(${(f)"$($kdb --help 2>/dev/null)"}) match mbegin mend
    lines=(${${(M)lines:#  [a-z]##  *}/(#b)  ([a-z]##) ##/$match[1]:})
    _describe -t commands command lines
}

# The paths in the tree of the first operand.
_kdb_tree_paths() {
    local REPLY
    _kdb_expand $line[1]
    local -a paths=(${(f)"$($kdb ls -- $REPLY 2>/dev/null)"})
    # One level at a time. _multi_parts would take a store's names for patterns.
    local typed=${(Q)PREFIX}
    [[ $compstate[quote] ]] && typed=$PREFIX
    local above=${(M)typed##*/}
    paths=(${${(M)paths:#${above}*}#${above}})
    local -aU directories=(${${(M)paths:#*/*}/\/*//})
    compset -P '*/'
    compadd -S '' -a directories
    compadd -- ${paths:#*/*}
}

_kdb_source() {
    compset -P '*:'
    _alternative 'words:source:(auto)' 'files:store:_files'
}

_kdb_arguments() {
    local text form value previous
    local -a specs usage valued match mbegin mend
    for text in ${(f)"$($kdb $words[1] --help 2>/dev/null)"}; do
        if [[ $text == 'Usage: '* ]]; then
            usage=(${=text//[\[\]]/})
        elif [[ $text == (#b)'  '(-?,|'   ')' '(--[a-z0-9-]##)( [A-Z][^ ]#|)' '##(*) ]]; then
            value=${match[3]# }
            for form in ${${match[1]%,}// /} $match[2]; do
                specs+=("${form}[${match[4]//(#m)[][\\]/\\$MATCH}]${value:+:${value}:_files}")
                [[ $value ]] && valued+=($form)
            done
        fi
    done
    for text in $usage[4,-1]; do
        if [[ $text != (-*|OPTIONS) && ${valued[(Ie)$previous]} -eq 0 ]]; then
            case $words[1]:$text in
            *:COMMAND*) specs+=('(-)*::command:_normal') ;;
            tuning:GLOB) specs+=(':glob:') ;;
            *:PATH...) specs+=('*:kernel:_kdb_tree_paths') ;;
            *:(PATH|GLOB)*) specs+=(':kernel:_kdb_tree_paths') ;;
            *:SOURCE) specs+=(':source:_kdb_source') ;;
            *) specs+=(":${(L)text}:_files") ;;
            esac
        fi
        previous=$text
    done
    _arguments -S $specs
}

_kdb() {
    local REPLY MATCH MBEGIN MEND
    _kdb_expand $words[1]
    local kdb=$REPLY
    if [[ $CURRENT -eq 2 && $PREFIX == -* ]]; then
        compadd -- --help --version
    elif [[ $CURRENT -eq 2 || ($CURRENT -eq 3 && $words[2] == help) ]]; then
        _kdb_commands
    else
        shift words
        ((CURRENT--))
        local -a line
        _kdb_arguments
    fi
}

_kdb "$@"
