"""What a team would write from the tutorials of Flower and Opacus, to compare against."""
