package main

import "io"

type graphCmd struct {
	Format string `enum:"mermaid,dot" default:"mermaid" help:"mermaid or dot."`
}

func (c *graphCmd) Run(a *app) error {
	file, err := a.load()
	if err != nil {
		return err
	}
	declared, err := a.machine(file)
	if err != nil {
		return err
	}
	m, err := declared.Compile()
	if err != nil {
		return err
	}
	draw := m.Mermaid
	if c.Format == "dot" {
		draw = m.DOT
	}
	_, err = io.WriteString(a.stdout, draw())
	return err
}
