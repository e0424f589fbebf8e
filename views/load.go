package views

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const largestFile = 1 << 20

// Load reads the projections of a YAML file, or of each .yaml and .yml file in a folder.
func Load(path string) ([]*Projection, error) {
	files, err := yamlFiles(path)
	if err != nil {
		return nil, err
	}
	var all []*Projection
	defined := map[string]string{}
	for _, file := range files {
		data, err := readCapped(file)
		if err != nil {
			return nil, err
		}
		projections, err := Parse(file, data)
		if err != nil {
			return nil, err
		}
		for _, p := range projections {
			if other, twice := defined[strings.ToLower(p.Name)]; twice {
				return nil, p.Mistakef("projection", "%s is also defined in %s", p.Name, other)
			}
			defined[strings.ToLower(p.Name)] = file
		}
		all = append(all, projections...)
	}
	return all, nil
}

func yamlFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		ext := strings.ToLower(filepath.Ext(entry.Name()))
		if (ext == ".yaml" || ext == ".yml") && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("the folder %s holds no .yaml or .yml file", path)
	}
	return files, err
}

func readCapped(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, largestFile+1))
}

// Parse reads a projection from each YAML document in data. The file's name is for messages.
func Parse(file string, data []byte) ([]*Projection, error) {
	if len(data) > largestFile {
		return nil, &Mistake{File: file, Message: "the file is larger than the limit of 1 MiB"}
	}
	var projections []*Projection
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF) && len(projections) == 0:
			return nil, &Mistake{File: file, Message: "the file is empty; a definition starts with `projection: NAME`"}
		case errors.Is(err, io.EOF):
			return projections, nil
		case err != nil:
			return nil, syntaxMistake(file, data, err)
		case isNull(document.Content[0]):
			continue
		}
		p := &Projection{file: file, lines: map[string]int{"": document.Content[0].Line}}
		if err := (&reader{p: p}).read(document.Content[0], reflect.ValueOf(p).Elem(), "", ""); err != nil {
			return nil, err
		}
		if err := errors.Join(p.expandTopics(), p.Validate()); err != nil {
			return nil, err
		}
		projections = append(projections, p)
	}
}

var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func syntaxMistake(file string, data []byte, err error) error {
	m := &Mistake{File: file, Message: syntaxError.ReplaceAllString(err.Error(), "")}
	if found := syntaxError.FindStringSubmatch(err.Error()); found != nil {
		m.Line, _ = strconv.Atoi(found[1]) // zero where YAML gives no line
	}
	switch {
	case strings.Contains(m.Message, "expected ',' or"):
		m.Line++ // YAML counts these from zero
		m.Message += `; inside {} or [], quote this value if it holds brackets or commas: "text[]"`
	case strings.Contains(m.Message, "expected key"), strings.Contains(m.Message, "mapping values"):
		m.Message += `; check the indentation from here on, and quote a value that starts with a quote or holds ": "`
	case strings.Contains(m.Message, "tab character"):
		// YAML gives the line on which the value before the tab starts.
		lines := strings.Split(string(data), "\n")
		indented := func(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " "), "\t") }
		m.Line += 1 + slices.IndexFunc(lines[min(m.Line, len(lines)):], indented)
		m.Message += "; indent with spaces"
	case strings.Contains(m.Message, "cannot start any token"):
		m.Message += "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	case strings.Contains(m.Message, "UTF-8"):
		m.Message += "; save the file as UTF-8"
	}
	return m
}

var variable = regexp.MustCompile(`\$\{[^}]*\}`)

func (p *Projection) expandTopics() (err error) {
	expand := func(at string, name *string) {
		*name = variable.ReplaceAllStringFunc(*name, func(v string) string {
			value, set := os.LookupEnv(v[2 : len(v)-1])
			if !set {
				err = p.Mistakef(at, "the environment variable %s is not set", v[2:len(v)-1])
				return "unset"
			}
			return value
		})
	}
	for i := range p.Topics {
		expand("topics/"+p.Topics[i].Name, &p.Topics[i].Name)
	}
	for _, table := range p.Tables {
		for i := range table.Topic {
			expand("tables/"+table.Name+"/topic", &table.Topic[i])
		}
	}
	return err
}
