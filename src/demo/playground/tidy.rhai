let carts = kube("configmaps", "carts");

for cart in carts.list() {
    // To make a wrong edit, turn the == into != and save.
    if cart.label("expired") == "true" {
        carts.delete(cart);
    }
}
