"""A checkpoint's use: the classifier, evaluation, labelling and explaining."""
