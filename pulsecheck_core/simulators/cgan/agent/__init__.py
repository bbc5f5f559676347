"""`cgan`: a world agent that emits every kind of event, each as a few categorical choices."""
