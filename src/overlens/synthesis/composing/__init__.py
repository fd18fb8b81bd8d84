"""Choose backgrounds and layouts for synthetic images, and write them as a data set."""
