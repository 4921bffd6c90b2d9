"""What the notebooks share: `mark`, which gives the verdict on an exercise."""

from IPython.display import display

from autograd.testing import DerivativeError, check_derivative


def mark(f, answer=None, *, check=check_derivative, **options):
    """Show whether an answer is right. A wrong or missing one does not stop the notebook.

    An answer is missing while it raises `NotImplementedError`, or is `...`. Of a dict of answers,
    those that are there get a verdict. For a backward pass, give `check=check_backward`.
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

    missing = []
    if isinstance(answer, dict) and len(answer) > 1:
        missing = [key for key in answer if verdict({key: answer[key]}, locate=False) is None]
        answer = {key: part for key, part in answer.items() if key not in missing} or ...
    if (result := verdict(answer)) is None:
        print("✗ Not answered yet.")
        return
    display(result)
    if missing:
        print(f"✗ Not answered yet: {', '.join(map(str, missing))}.")
