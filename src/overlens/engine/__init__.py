"""Cut a scene into blocks, run them in parallel and join the results."""
