package views

import (
	"fmt"
	"strings"
)

// Mistake is an error in a definition.
type Mistake struct {
	// File and Line are set for a projection that was read from YAML.
	File string
	Line int
	// Path leads from the top of the definition to the mistake, with a slash between keys.
	Path    string
	Message string
}

func (m *Mistake) Error() string {
	place := m.File
	if m.Line > 0 {
		place += fmt.Sprintf(":%d", m.Line)
	}
	if m.Path != "" {
		place += ": " + strings.ReplaceAll(m.Path, "/", ".")
	}
	return place + ": " + m.Message
}

// Mistakef returns a *Mistake at a path of the definition, such as "tables/orders/key".
func (p *Projection) Mistakef(path, format string, args ...any) error {
	m := &Mistake{File: p.file, Path: strings.TrimPrefix(path, "/"), Message: fmt.Sprintf(format, args...)}
	if m.File == "" {
		m.File = "projection " + p.Name
	}
	for at := m.Path; m.Line == 0 && p.lines != nil; at = at[:max(strings.LastIndex(at, "/"), 0)] {
		m.Line = p.lines[at]
	}
	return m
}
