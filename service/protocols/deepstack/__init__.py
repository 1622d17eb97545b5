"""The vision routes of DeepStack and CodeProject.AI, as Frigate and Blue Iris call them."""
