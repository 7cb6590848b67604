"""Many runs -> comparisons with intervals."""
