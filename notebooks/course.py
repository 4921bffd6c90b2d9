"""What the notebooks share: `mark`, which gives the verdict on an exercise."""

from inspect import signature

from IPython.display import display

from autograd.testing import DerivativeError, check_derivative


def mark(f, answer=None, *, check=check_derivative, **options):
    """Show whether an answer is right. A wrong or missing one does not stop the notebook.

    An answer is missing while it raises `NotImplementedError`, or is or returns `...`. Of several
    gradients, those that are there get a verdict. For a backward pass, give `check=check_backward`.
    """

    def verdict(answer, **more):
        """Return the report or the error, or None if the answer is missing."""
        if answer is ... or (isinstance(answer, dict) and any(x is ... for x in answer.values())):
            return None
        try:
            return check(f, answer, **{**options, **more})
        except (DerivativeError, ValueError) as error:
            if isinstance(error.__cause__, NotImplementedError):
                return None
            if isinstance(error, DerivativeError):
                return error
            raise

    def is_missing(key):
        result = verdict({key: answer[key]}, locate=False)
        return result is None or _left_blank(result)

    missing = []
    if isinstance(answer, dict):
        missing = list(filter(is_missing, answer))
        answer = {key: part for key, part in answer.items() if key not in missing} or ...

    result = verdict(answer)
    if blank := _left_blank(result):
        missing += blank
        result = _without(blank, result, _variables(f, options.get("at")))

    if result is None:
        print("✗ Not answered yet.")
        return
    show = print if isinstance(result, str) else display
    show(result)
    if missing:
        print(f"✗ Not answered yet: {', '.join(map(str, missing))}.")


def _left_blank(result):
    """Return the variables whose gradient was returned as `...`."""
    return [m.variable for m in getattr(result, "mistakes", []) if "is Ellipsis" in str(m)]


def _without(blank, error, variables):
    """Return the verdict on the gradients that are not blank, or None if all are."""
    if mistakes := [m for m in error.mistakes if m.variable not in blank]:
        return DerivativeError("\n".join(map(str, mistakes)), mistakes)
    answered = [name for name in variables if name not in blank]
    return f"✓ No mistake so far: {', '.join(answered)}." if answered else None


def _variables(f, at):
    """Return the arguments of `f` that `at` does not fix."""
    fixed = at[0] if isinstance(at, list) else at or {}
    return [name for name in signature(f).parameters if name not in fixed] if callable(f) else []
