"""Stage 3: play backprop over a drawing, in the browser.

`scalars` and `arrays` write a pass as a list of `frames`. `slides` makes a still picture of each,
and `page` packs them with the scripts in web/, which show one at a time.
"""
