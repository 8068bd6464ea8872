"""Real npm and pnpm, their projects, and the registry that they install from."""
