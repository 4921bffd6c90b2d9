"""Stage 3: play backprop over a drawing, in the browser."""
