"""Motion and measurement models, each written once for every filter."""
