"""Train."""
def configure(parser): pass
def run(arguments): pass
