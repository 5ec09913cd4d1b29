"""Live cameras: `watch.Watch` runs them and `preview.serve` shows them."""
