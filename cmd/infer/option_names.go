package main

import (
	"cmp"
	"regexp"
	"strings"
)

// optionName matches how the library names an option, as in Options.TimeUnit or Options.TimeUnit=ms.
// It matches quoted text first, which is the user's and stays as it is.
var optionName = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|(^|[\s(])(?:\w*Options|Config|Tuning|Split)\.([A-Z]\w*)(=?)`)

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// irregularFlags are those that are not their option's name in kebab case.
var irregularFlags = map[string]string{
	"AllEvents":  "since all",
	"AllRows":    "items all",
	"CacheBytes": "cache",
	"DType":      "dtype",
	"TLSCert":    "tls-cert",
	"TLSKey":     "tls-key",
	"Tasks":      "task",
}

// withFlagNames rewrites a message of the library to name the flag that sets each option.
func withFlagNames(message string) string {
	return optionName.ReplaceAllStringFunc(message, func(match string) string {
		parts := optionName.FindStringSubmatch(match)
		before, option, hasValue := parts[1], parts[2], parts[3] != ""
		if option == "" {
			return match
		}
		flag := before + "--" + cmp.Or(irregularFlags[option], strings.ToLower(wordStart.ReplaceAllString(option, "$1-$2")))
		if hasValue {
			flag += " "
		}
		return flag
	})
}
