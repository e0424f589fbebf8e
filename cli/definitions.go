package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/views"
)

// definitions are the projections that were passed to Main.
type definitions []*views.Projection

func viewsFlag() cli.Flag {
	return &cli.StringFlag{Name: "views", Usage: "`PATH` of a YAML definition, or of a folder of them", TakesFile: true}
}

// load returns the program's own projections and those of --views, all valid. There is at least one.
func (own definitions) load(cmd *cli.Command) ([]*views.Projection, error) {
	for _, p := range own {
		if err := p.Validate(); err != nil {
			return nil, err
		}
	}
	all := slices.Clone(own)
	if path := cmd.String("views"); path != "" {
		loaded, err := views.Load(path)
		if err != nil {
			return nil, err
		}
		all = append(all, loaded...)
	}
	if len(all) == 0 {
		return nil, errors.New("no definition is given; name a YAML file or a folder with --views")
	}
	for i, p := range all {
		if slices.ContainsFunc(all[:i], func(other *views.Projection) bool { return other.Name == p.Name }) {
			return nil, fmt.Errorf("the projection %s is defined twice", p.Name)
		}
	}
	return all, nil
}
